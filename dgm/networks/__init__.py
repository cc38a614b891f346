"""Bayesian networks of discrete and continuous variables."""

from dgm.networks.files import read_network
from dgm.networks.network import Network
from dgm.networks.nodes import Discrete, Gaussian, Logistic, Ordinal
from dgm.networks.writing import write_network

__all__ = ["Discrete", "Gaussian", "Logistic", "Network", "Ordinal", "read_network", "write_network"]
