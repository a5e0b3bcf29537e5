"""Gives a graph what net.yaml says of its answers: the class rule, the classes' names, and a detector."""

from dataclasses import replace

from ntc.frontend.data.layout import Shape
from ntc.frontend.schema import NetSpec
from ntc.frontend.yaml_source import YamlSource
from ntc.ir.class_rule import Detecting, folded_name
from ntc.ir.graph import Graph
from ntc.ir.names import unused_name
from ntc.ops.detector import Detector

LEAST_SLACK = 2  # steps by which rounding may move a detection


def with_classes(graph: Graph, shape: Shape, source: YamlSource, spec: NetSpec) -> Graph:
    rule, outputs = spec.class_rule.rule, graph[graph.output].size
    if rule.by == "softmax" and outputs == 1:
        raise source.error("the softmax of a single output is always 1; choose another rule", "class")
    if rule.regression and shape.classes:
        raise source.error("this model is taught classes, so it is no regression; choose another rule", "class")
    if rule.regression and spec.require.same_class and "same_class" in spec.require.model_fields_set:
        raise source.error("a regression has no class; limit its `relative_error`", "require", "same_class")
    classes = shape.output_classes
    if rule.names and len(rule.names) != classes:
        message = f"there are {len(rule.names)} names, and the model has {classes} classes; name each, in order"
        raise source.error(message, "class", "names")
    folded = [folded_name(name) for name in rule.names]
    for index, name in enumerate(folded):
        if name in folded[:index]:
            raise source.error(f"two classes are named {name!r}; rename one", "class", "names", index)
    graph = replace(graph, class_rule=replace(rule, latency=spec.latency))
    return graph if spec.detector is None else _with_detector(graph, source, spec)


def _with_detector(graph: Graph, source: YamlSource, spec: NetSpec) -> Graph:
    assert spec.detector is not None
    if graph.class_rule.by != "sum" or graph.class_rule.skip:
        raise source.error("the detector decides the classes, so there is no rule to state; keep only `names`", "class")
    if "relative_error" in spec.require.model_fields_set:
        raise source.error("a detector gives no values, so only `same_class` applies", "require", "relative_error")
    if spec.sample_steps:
        message = "a detector listens without end, and this model holds only for some lengths; capture one that does"
        raise source.error(message, "sample_steps")
    name = unused_name("detector", {layer.name.partition(".")[0] for layer in graph.layers})
    layers = spec.detector.build(
        name, graph[graph.output], graph.class_rule.names, lambda message, key: source.error(message, "detector", key)
    )
    detector = layers[-1]
    assert isinstance(detector, Detector)
    slack = max(detector.smooth, detector.decision.hold_off, LEAST_SLACK)
    rule = replace(graph.class_rule, detecting=Detecting(detector.decision.background, slack))
    return replace(graph, layers=(*graph.layers, *layers), output=name, class_rule=rule)
