"""The network of specs/mnist.yaml, built in Python and trained on handwritten digits."""

import graphc as gc

net = gc.Input("images", shape=[784]) >> gc.Dense(128, activation="relu") >> gc.Dense(10, activation="softmax")
model = gc.Model(net, data={"dataset": "mnist", "validation": 10_000, "split": "ordered"})
print(model.table())

history = model.fit(loss="categorical_cross_entropy", optimizer=gc.SGD(0.01), batch_size=64, epochs=10)
print(f"accuracy on the last 10,000 images: {history['val_accuracy'][-1]:.4f}")
