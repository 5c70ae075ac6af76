"""The node tests that ship with the onnx package. conformance.py has the rules."""

import re

import conformance
import onnx
import pytest
from conformance import Outcome
from node_tests import DISPUTES


@pytest.mark.parametrize(
    ("device", "choose"), [("cpu", conformance.all_tests), ("vulkan", conformance.fixed_fifth)]
)
def test_each_case_passes_or_is_a_listed_refusal(device, choose):
    outcomes = conformance.run_tests(choose(), device)
    print(conformance.summarize(device, outcomes))
    faults = conformance.find_faults(outcomes, conformance.read_expected(device))
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_the_lists_name_only_tests_that_exist(device):
    assert set(conformance.read_expected(device)) <= set(conformance.all_tests())


@pytest.mark.parametrize("dispute", DISPUTES, ids=lambda dispute: dispute.pattern[5:20])
def test_a_dispute_names_tests_and_quotes_the_specification(dispute):
    assert any(re.fullmatch(dispute.pattern, name) for name in conformance.all_tests())
    text = " ".join(onnx.defs.get_schema(dispute.operator, 26).doc.split())
    assert all(words in text for words in dispute.specification.split(" … "))


@pytest.mark.parametrize(
    ("kind", "is_listed", "is_fault"),
    [
        ("passed", False, False),
        ("passed", True, True),
        ("refused", False, True),
        ("refused", True, False),
        ("failed", True, True),
    ],
)
def test_a_list_excuses_only_refusals(kind, is_listed, is_fault):
    expected = {"case": "a reason"} if is_listed else {}
    assert bool(conformance.find_faults({"case": Outcome(kind)}, expected)) == is_fault
