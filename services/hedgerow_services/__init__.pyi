from .client.asynchronous import AsyncClient as AsyncClient
from .client.client import Client as Client
from .client.prediction import Prediction as Prediction
