"""What `graphc train specs/mnist.yaml` does, in PyTorch, with the images left as bytes to save memory."""

import idx
import torch
from torch import nn


def scores(images, labels):
    logits = network(images / 255)
    return nn.functional.cross_entropy(logits, labels), (logits.argmax(1) == labels).float().mean()


@torch.inference_mode()
def evaluate(images, labels):
    return torch.tensor([scores(*pair) for pair in zip(images.split(1000), labels.split(1000), strict=True)]).mean(0)


network = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
optimizer = torch.optim.SGD(network.parameters(), 0.01, fused=True)
images, labels = map(torch.from_numpy, idx.read("train"))
for _ in range(10):
    for rows in torch.randperm(50_000).split(64):
        scores(images[rows], labels[rows])[0].backward()
        optimizer.step()
        optimizer.zero_grad()
    print(evaluate(images[50_000:], labels[50_000:]))
print(evaluate(*map(torch.from_numpy, idx.read("t10k"))))
torch.save(network.state_dict(), "weights.pt")
