"""The `netbenefit` command as a Spark application.

spark-submit --py-files netbenefit_spark.zip jobs/netbenefit_job.py run --config nightly.toml
"""

from netbenefit_spark.cli import main

if __name__ == "__main__":
    main()
