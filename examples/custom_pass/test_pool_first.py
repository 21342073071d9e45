import copy

import onnx
from hypothesis import given, settings
from pool_first import PoolFirst

from gatewright.testing import assert_equivalent, cnns


def test_the_pool_comes_first():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 18]>
        example (float[1,2,8,8] x) => (float[1,2,4,4] y) {
            s = Sigmoid(x)
            y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(s)
        }""")
    result = PoolFirst()(copy.deepcopy(model))
    assert [node.op_type for node in result.graph.node] == ["MaxPool", "Sigmoid"]
    assert_equivalent(model, result)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(cnns(kinds=("table", "max_pool", "residual")))
def test_random_networks_keep_their_results(model):
    assert_equivalent(model, PoolFirst()(copy.deepcopy(model)))
