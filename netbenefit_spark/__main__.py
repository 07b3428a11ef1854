from netbenefit_spark.cli import main

main()
