"""The main figures in matplotlib, for notebooks and papers."""

from netbenefit_spark.report.figures.calibration import plot_calibration
from netbenefit_spark.report.figures.canvas import png
from netbenefit_spark.report.figures.decision import plot
from netbenefit_spark.report.figures.difference import plot_difference
from netbenefit_spark.report.figures.forest import plot_disparities, plot_forest

__all__ = ["plot", "plot_calibration", "plot_difference", "plot_disparities", "plot_forest", "png"]
