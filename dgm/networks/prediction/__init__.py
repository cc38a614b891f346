"""One variable's distribution in each of many rows, given whatever cells the row has."""
