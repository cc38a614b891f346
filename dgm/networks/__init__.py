"""Bayesian networks: discrete, linear Gaussian and conditional Gaussian."""

from dgm.networks.files import read_network, write_network
from dgm.networks.network import Network
from dgm.networks.nodes import Discrete, Gaussian

__all__ = ["Discrete", "Gaussian", "Network", "read_network", "write_network"]
