"""Hidden factors: x = L f + e, where e has the sparse graph and each factor moves many columns."""
