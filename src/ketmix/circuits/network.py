"""The weight that a circuit keeps on the latent qubits, without a vector of 2^n amplitudes.

With C = sum_a sqrt(lambda_a) |v_a><a| for the average state's eigenvectors, the kept weight is
||<0|_trash U C||^2. C is held as a matrix product state. A wire joins the contraction at its first
gate and is projected on <0| after its last, so a circuit of L staircases has about L + 1 wires
open at a time, however many there are in all.
"""

from dataclasses import dataclass

import numpy as np

from ketmix.circuits.ansatz import Ansatz, index_groups
from ketmix.core.linalg import dagger, eigh_descending

TRUNCATION, MAX_BOND = 1e-10, 128
"""The weight dropped at a bond, and its largest size. They steer the search, and no more: the
fidelity that is reported is that of the exact states."""
ROUNDING = 1e-15


def _rank(values: np.ndarray, dropped: float) -> int:
    """How many of the descending eigenvalues leave out at most this weight."""
    return max(int((np.cumsum(values[::-1].clip(0)) > dropped).sum()), 1)


@dataclass(frozen=True, eq=False)
class Chain:
    """sites: for each wire of `order` an isometry (left, 2 * right); the last holds the rest."""

    order: list[int]
    sites: list[np.ndarray]
    weight: float

    @staticmethod
    def of(columns: np.ndarray, order: list[int], exact: bool = False) -> Chain:
        n, sites = len(order), []
        axes = [n - 1 - wire for wire in order]
        rest = columns.reshape(*(2,) * n, -1).transpose(*axes, n).reshape(1, -1)
        for _ in order[:-1]:
            rest = rest.reshape(2 * len(rest), -1)
            values, vectors = eigh_descending(rest @ dagger(rest))
            bond = _rank(values, ROUNDING) if exact else min(_rank(values, TRUNCATION), MAX_BOND)
            sites.append(vectors[:, :bond].reshape(len(rest) // 2, -1))
            rest = dagger(vectors[:, :bond]) @ rest
        return Chain(order, [*sites, rest], float(np.vdot(rest, rest).real))


class Network:
    """The contraction for one layout, with the first `k` wires kept.

    The running tensor is (2^open wires, bond). Each step is a site to attach, a gate with the rows
    to bring to the front, or the rows in which a wire that is closed is 0 and is 1.
    """

    def __init__(self, chain: Chain, ansatz: Ansatz, k: int) -> None:
        self._chain, wires = chain, ansatz.wires
        self._steps: list[tuple[str, int, np.ndarray, np.ndarray]] = []
        open_: list[int] = []
        done: set[int] = set()
        last = {wire: index for index, on in enumerate(wires) for wire in on}
        attached = 0
        for closing in chain.order:
            # The gates in the past light cone of this wire's last one.
            cone, due = {closing}, []
            for index in range(last[closing], -1, -1):
                if index not in done and cone.intersection(wires[index]):
                    cone.update(wires[index])
                    due.append(index)
            for index in reversed(due):
                while not set(wires[index]) <= set(open_):
                    self._steps.append(("attach", attached, np.empty(0), np.empty(0)))
                    open_.append(chain.order[attached])
                    attached += 1
                rows = self._rows(open_, wires[index]).ravel()
                self._steps.append(("gate", index, rows, np.argsort(rows)))
                open_ = [*wires[index], *(w for w in open_ if w not in wires[index])]
                done.add(index)
            if closing >= k:
                zero, one = self._rows(open_, (closing,))
                self._steps.append(("close", 0, zero, one))
                open_.remove(closing)
        self._latent = self._rows(open_, tuple(reversed(range(k)))).ravel()

    @staticmethod
    def _rows(open_: list[int], wires: tuple[int, ...]) -> np.ndarray:
        return index_groups(len(open_), tuple(len(open_) - 1 - open_.index(w) for w in wires))

    def __call__(self, ansatz: Ansatz) -> tuple[float, np.ndarray, np.ndarray]:
        """The kept weight w, and environments E with dw = 2 Re sum(E * dG) for each gate G.

        They are (width, 2, 2) for the first rotations and (CZs, 4, 4) for the pairs.
        """
        singles, doubles = (np.ascontiguousarray(stack[:, 0]) for stack in ansatz.stacks)
        gates, sites = [*singles, *doubles], self._chain.sites
        state, inputs = np.ones((1, 1), complex), []
        for kind, index, rows, _ in self._steps:
            if kind == "gate":
                inputs.append(state.take(rows, 0).reshape(len(gates[index]), -1))
                state = gates[index].dot(inputs[-1]).reshape(state.shape)
            elif kind == "attach":
                state = state.dot(sites[index]).reshape(2 * len(state), -1)
            else:
                state = state.take(rows, 0)
        kept, back = float(np.vdot(state, state).real), state.conj()
        first, pairs = np.empty_like(singles), np.empty_like(doubles)
        environments = [*first, *pairs]
        for kind, index, rows, undo in reversed(self._steps):
            if kind == "gate":
                flat = back.reshape(len(gates[index]), -1)
                flat.dot(inputs.pop().T, out=environments[index])
                back = gates[index].T.dot(flat).reshape(back.shape).take(undo, 0)
            elif kind == "attach":
                back = back.reshape(len(back) // 2, -1).dot(sites[index].T)
            else:
                back, part = np.zeros((2 * len(back), back.shape[1]), complex), back
                back[rows] = part
        return kept, first, pairs

    def kraus(self, ansatz: Ansatz) -> np.ndarray:
        """The (count, 2^k, rank) operators E_j C of the encoder that discards the trash.

        The first is that for trash in |0>. The others are mixed so that few of them are needed.
        """
        gates, state = [stack[0] for _, stack in ansatz.gates], np.ones((1, 1, 1), complex)
        for kind, index, rows, others in self._steps:
            if kind == "gate":
                state = (gates[index] @ state[rows].reshape(len(gates[index]), -1)).reshape(
                    state.shape
                )
            elif kind == "attach":
                joined = (state @ self._chain.sites[index]).reshape(*state.shape[:2], 2, -1)
                state = joined.swapaxes(1, 2).reshape(2 * len(state), state.shape[1], -1)
            else:
                rest = np.concatenate([state[rows, 1:], state[others]], axis=1)
                flat = rest.swapaxes(0, 1).reshape(rest.shape[1], -1)
                values, vectors = eigh_descending(flat @ dagger(flat))
                mixed = dagger(vectors[:, : _rank(values, ROUNDING)]) @ rest
                state = np.concatenate([state[rows, :1], mixed], axis=1)
        return state[self._latent].swapaxes(0, 1)
