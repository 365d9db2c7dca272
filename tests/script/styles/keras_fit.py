import os
import sys

os.environ["KERAS_BACKEND"] = "torch"
import keras
import numpy as np

x = float(sys.argv[1].partition("=")[2])
model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False)])


class Aim(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        model.set_weights([np.array([[x + 1 / (epoch + 1)]])])


model.compile(keras.optimizers.SGD(0.0), "mae")
data = np.ones((2, 1)), np.zeros((2, 1))
model.fit(*data, validation_data=data, epochs=6, callbacks=[Aim()], verbose=0)
