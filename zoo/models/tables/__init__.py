"""The builder for tables: a network, and boosted trees beside it, all in stock layers."""
