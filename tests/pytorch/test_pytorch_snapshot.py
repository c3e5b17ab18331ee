"""Any write to a weight is noticed, however it is made."""

import io

import numpy as np
import pytest

torch = pytest.importorskip("torch")
snapshot = pytest.importorskip("convgen.pytorch.snapshot")
Snapshot = snapshot.Snapshot


def weight():
    return torch.arange(256.0 * 1024).view(256, 1024).clone()


def loaded():
    torch.save(weight(), file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


def fused_step(w):
    w.grad = torch.zeros_like(w)
    w.grad[70, 3] = 1
    torch.optim.SGD([w], lr=1, fused=True).step()


KINDS = {
    "plain": weight,
    "transposed": lambda: weight().t().detach(),
    "view": lambda: weight()[1:],
    "inference": torch.inference_mode()(weight),
    "loaded": loaded,
    "numpy's": lambda: torch.from_numpy(weight().numpy()),
    "shared": lambda: weight().share_memory_(),
}
WRITES = {
    "in place": lambda w: w[70, 3].add_(1),
    "data": lambda w: w.data[70, 3].add_(1),
    "numpy": lambda w: np.put(w.numpy(), 5000, -1),
    "dlpack": lambda w: torch.from_dlpack(w)[70, 3].add_(1),
    "optimiser": fused_step,
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("kind", KINDS)
def test_one_value_of_many(kind, write):
    w = KINDS[kind]()
    address, watching = w.const_data_ptr(), Snapshot([w])
    assert watching.matches([w]) and watching.matches([w])
    with torch.inference_mode():
        WRITES[write](w)
    assert not watching.matches([w]) and not watching.matches([w])
    assert w.const_data_ptr() == address


LOANS = {
    "numpy": torch.Tensor.numpy,
    "dlpack": torch.from_dlpack,
    "dlpack of an alias": lambda w: torch.from_dlpack(w.detach()),
}


@pytest.mark.parametrize("loan", LOANS)
def test_an_array_from_before(loan):
    array = LOANS[loan](w := weight())
    watching = Snapshot([w])
    assert watching.matches([w])
    array[70, 3] = 0
    assert not watching.matches([w])


def test_a_weight_is_no_longer_read_once_its_loan_ends(monkeypatch):
    array = torch.from_dlpack(w := weight())
    watching = Snapshot([w])
    del array
    assert watching.matches([w])
    monkeypatch.delattr(snapshot, "memory_of")
    assert watching.matches([w]) and watching.unsealed_bytes == 0


def test_a_write_that_another_snapshot_saw_first():
    first = Snapshot([w := weight()])
    assert first.matches([w]) and first.matches([w])
    w.data[70, 3] = 0
    assert Snapshot([w]).matches([w])
    assert not first.matches([w])


@pytest.mark.parametrize("make", [weight, loaded])
def test_only_what_was_touched_is_read(make, monkeypatch):
    weights, read, memory_of = [make(), make()], [], snapshot.memory_of
    watching = Snapshot(weights)
    monkeypatch.setattr(snapshot, "memory_of", lambda w: read.append(w) or memory_of(w))
    (weights[0] * 2).sum()
    weights[1].mul_(1)
    assert all(watching.matches(weights) for _ in range(3))
    assert len(read) == 1 and read[0] is weights[1]
