from . import storage as storage
from .sumbt.curve import induction_worth as induction_worth
from .sumbt.curve import label_curve as label_curve
from .sumbt.plots import plot_attention as plot_attention
from .sumbt.plots import plot_label_curve as plot_label_curve
from .sumbt.tracker import BeliefTracker as BeliefTracker
from .sumbt.tracker import load_tracker as load_tracker
from .sumbt.training import train_tracker as train_tracker
