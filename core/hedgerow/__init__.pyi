<<<<<<< HEAD
from . import kernels as kernels
=======
from .ensembles.bagging import BaggingClassifier as BaggingClassifier
from .ensembles.bagging import BaggingRegressor as BaggingRegressor
from .ensembles.forests import ExtraTreesClassifier as ExtraTreesClassifier
from .ensembles.forests import ExtraTreesRegressor as ExtraTreesRegressor
from .ensembles.forests import RandomForestClassifier as RandomForestClassifier
from .ensembles.forests import RandomForestRegressor as RandomForestRegressor
>>>>>>> 3e154ca (Grow trees: CART, ID3, C4.5, oblique splits, forests and bagging)
from .errors import InputError as InputError
from .errors import ModelFileError as ModelFileError
from .selection.decision import DecisionClassifier as DecisionClassifier
from .storage.model_file import load as load
from .storage.model_file import save as save
<<<<<<< HEAD
from .svm.discriminant import KernelLDA as KernelLDA
from .svm.linear import LinearSVC as LinearSVC
from .svm.linear import LinearSVR as LinearSVR
from .svm.machines import SVC as SVC
from .svm.machines import SVR as SVR
=======
from .trees.estimators import DecisionTreeClassifier as DecisionTreeClassifier
from .trees.estimators import DecisionTreeRegressor as DecisionTreeRegressor
from .trees.split_scores import split_scores as split_scores
>>>>>>> 3e154ca (Grow trees: CART, ID3, C4.5, oblique splits, forests and bagging)
