def lower_conv(node, followers, graph, planar, target):
    raise NotImplementedError
