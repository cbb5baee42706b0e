from .errors import InputError as InputError
from .errors import ModelFileError as ModelFileError
from .selection.decision import DecisionClassifier as DecisionClassifier
from .storage.model_file import load as load
from .storage.model_file import save as save
