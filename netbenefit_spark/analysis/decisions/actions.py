"""The actions that can be advised, and the reasons that other code tells apart."""

from netbenefit_spark.study.names import TREAT_ALL, TREAT_NONE

KEEP, RECALIBRATE, ADOPT, MORE_DATA = "keep", "recalibrate", "adopt", "more_data"
CHANGES = RECALIBRATE, ADOPT, TREAT_ALL, TREAT_NONE

WORTHWHILE = 0.02  # of a perfect model's gain: the least for which a change is advised

CREDIBLY_BETTER = "another cut-off is credibly better"
HARDLY_MATTERS = "it is not shown to add anything, but the choice hardly matters"
NOT_IN_USE = "this model is not in use here"
RANKS_WORSE = "it ranks patients far worse here than elsewhere: check its input"
TIE = ", though "  # in the reason for adopting a model, what follows names the models as good
