"""The servers that people write themselves: a minimal FastAPI handler around Keras or around ONNX Runtime.

    fastapi_server.py MODEL_FILE PORT {loop,threads}

A picture comes as the body, and is only resized. A table's row comes as JSON: its own columns for a raw ONNX file, and
encoded already for Keras. The model is called in the event loop or in FastAPI's threads, whichever the caller chooses.
"""

import io
import sys

import numpy as np
import uvicorn
from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from PIL import Image

path, port, place = sys.argv[1:]
if path.endswith(".keras"):
    import keras

    model = keras.saving.load_model(path)
    shape = model.input_shape

    def run(x):
        return model.predict(x, verbose=0)

    def run_rows(rows):
        return run(np.array(rows, np.float32))

else:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1 if place == "threads" else 0
    session = onnxruntime.InferenceSession(path, options)
    shape, types = session.get_inputs()[0].shape, {"tensor(float)": np.float32, "tensor(double)": np.float64}
    columns = {each.name: types.get(each.type, object) for each in session.get_inputs()}

    def run(x):
        return session.run(None, {"input": x})[0]

    def run_rows(rows):
        return session.run(None, {name: np.array([row[name] for row in rows], kind) for name, kind in columns.items()})[
            0
        ]


def run_picture(body):
    picture = Image.open(io.BytesIO(body)).convert("L" if shape[3] == 1 else "RGB")
    picture = picture.resize((shape[2], shape[1]), Image.Resampling.BILINEAR)
    return run(np.asarray(picture, np.float32).reshape(1, *shape[1:]))


app = FastAPI()


@app.post("/predict")
async def predict(request: Request):
    if len(shape) == 4:
        function, given = run_picture, await request.body()
    else:
        function, given = run_rows, (await request.json())["rows"]
    outputs = await run_in_threadpool(function, given) if place == "threads" else function(given)
    return JSONResponse({"prediction": int(outputs[0].argmax()), "confidence": float(outputs[0].max())})


uvicorn.run(app, port=int(port), log_level="error", access_log=False)
