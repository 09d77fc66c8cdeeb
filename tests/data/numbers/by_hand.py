"""It has no optimiser, and its updates are below the weights' last digit."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
dtype = torch.float32  # of the inputs

model = nn.Linear(16, 16)
# the model is made
start = model.weight.detach().clone()
x, y = torch.randn(2, 8, 16).to(dtype)
for _ in range(3):
    model.zero_grad()
    loss = F.mse_loss(model(x), y)  # forward
    loss.backward()
    for weight in model.parameters():
        weight.data -= 1e-4 * weight.grad  # at fault
result = model.weight - start
