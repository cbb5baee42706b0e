"""An MLServer runtime for ONNX classifiers. It runs in MLServer's own environment."""

import onnxruntime
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceRequest, InferenceResponse
from mlserver.utils import get_model_uri


class OnnxModel(MLModel):
    async def load(self) -> bool:
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # it shares its cores with the load
        self._session = onnxruntime.InferenceSession(await get_model_uri(self.settings), options)
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        results = self._session.run(None, {"X": NumpyCodec.decode_input(payload.inputs[0])})
        outputs = list(map(NumpyCodec.encode_output, ("predict", "predict_proba"), results))
        return InferenceResponse(model_name=self.name, outputs=outputs)
