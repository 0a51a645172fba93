"""What the tests share: model builders, oracles and helpers."""
