"""Imports the modules that are named, in that order, and uses PyTorch and cunmf together."""

import importlib
import os
import signal
import sys
import warnings

for name in sys.argv[1:]:
    importlib.import_module(name)
torch, cunmf = sys.modules["torch"], sys.modules["cunmf"]

torch.manual_seed(0)
X = torch.rand(1500, 4) @ torch.rand(4, 400)
X.exp().sum()  # starts PyTorch's threads


def fit(V):
    model = cunmf.NMF(4, n_threads=2, device="cpu")
    return model.fit_transform(V), model.components_


W, H = fit(X)
assert torch.linalg.norm(X - W @ H) < 1e-2 * torch.linalg.norm(X)
warnings.filterwarnings("ignore", "This process .* is multi-threaded")
if (child := os.fork()) == 0:
    signal.alarm(60)
    os._exit(fit(X.numpy())[1].tobytes() != H.numpy().tobytes())
assert os.waitpid(child, 0)[1] == 0, "a fit after a fork hung or differed"
print(f"import {', '.join(sys.argv[1:])}: fits and forks beside PyTorch {torch.__version__}")
