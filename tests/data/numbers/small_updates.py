"""The learning rate is below the weights' last digit."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
dtype = torch.float32  # of the inputs

model = nn.Linear(16, 16)
# the model is made
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
# the optimiser is made
start = model.weight.detach().clone()
x, y = torch.randn(2, 8, 16).to(dtype)
for _ in range(300):
    loss = F.mse_loss(model(x), y)  # forward
    loss.backward()
    optimizer.step()  # at fault
    optimizer.zero_grad()
result = model.weight - start
