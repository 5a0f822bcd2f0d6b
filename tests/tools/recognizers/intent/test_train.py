import numpy as np
import pytest
import torch
from torch import nn

from nctr.engine.errors import NctrError
from nctr.engine.recognizers.intent.features import FEATURES, FRAMES
from nctr.tools.recognizers.intent.costs import ranked, read_costs
from nctr.tools.recognizers.intent.networks import NETWORKS, GruFcn, Network
from nctr.tools.recognizers.intent.train import cost_sensitive_loss
from nctr.tools.simulators.flights import INTENTIONS
from nctr.tools.training.export import export


def costs_from(tmp_path, text):
    (tmp_path / "costs.csv").write_text(text)
    return read_costs(tmp_path / "costs.csv", pytest.fail)


@pytest.mark.parametrize(("preset", "weight"), [("cair", 5), ("cair-key", 12.5)])
def test_underrating_costs_more_than_overrating(preset, weight):
    costs = ranked(INTENTIONS, preset)
    attack, jamming = INTENTIONS.index("attack"), INTENTIONS.index("jamming")
    assert (costs.training[attack, jamming], costs.training[jamming, attack]) == (2 * weight, 2)
    assert (costs.scoring[attack, jamming], costs.scoring[jamming, attack]) == (20, 2)


def test_errors_are_counted_by_their_direction():
    score = ranked(["a", "b", "c"], "none").score(np.array([0, 2, 2, 1]), np.array([2, 1, 0, 1]))
    assert score == {"accuracy": 0.25, "cost": (20 + 1 + 2) / 4, "high_cost_errors": 1, "low_cost_errors": 2}


def test_the_loss_leans_to_the_graver_of_two_classes_that_look_alike():
    def pull(preset):
        logits = torch.zeros(3, requires_grad=True)
        cost_sensitive_loss(ranked(["a", "b"], preset).training)(logits.expand(2, 3), torch.tensor([0, 1])).backward()
        return (logits.grad[1] - logits.grad[0]).item()

    assert pull("cair-key") > pull("cair") > pull("none") == 0


def test_a_matrix_is_read_by_its_names_in_any_order(tmp_path):
    costs = costs_from(tmp_path, "truth,A,b,c\nc,5,6,0\na,0,1,2\nb,3,0,4\n").over(["c", "a"])
    assert costs.training.tolist() == [[0, 5], [2, 0]]


@pytest.mark.parametrize(
    ("rows", "said"),
    [("a,0,-1\nb,1,0", "line 2"), ("a,0,1", "'b' needs both"), ("a,1,1\nb,1,0", "must cost 0"),
     ("a,0,1\na,0,1", "line 3"), ("a,0,0\nb,0,0", "some error more")],
)  # fmt: skip
def test_a_bad_matrix_is_refused(tmp_path, rows, said):
    with pytest.raises(NctrError, match=said):
        costs_from(tmp_path, f"truth,a,b\n{rows}\n")


def test_gru_fcn_has_the_papers_layers():
    network = GruFcn(7)
    convolutions = [(one.out_channels, *one.kernel_size) for one in network.modules() if isinstance(one, nn.Conv1d)]
    assert (convolutions, network.gru.num_layers) == ([(128, 8), (256, 5), (128, 3)], 1)


@pytest.mark.parametrize("arch", NETWORKS)
def test_a_network_ignores_a_feature_that_never_varied_and_exports(arch):
    x = np.random.default_rng(0).normal(size=(64, FRAMES, len(FEATURES))).astype(np.float32)
    constant = x.copy()
    constant[..., 4] = 0
    network = Network(arch, 3, constant[:, -1]).eval()
    assert torch.equal(network(torch.from_numpy(x)), network(torch.from_numpy(constant)))
    assert export(network, {"x": x})
