"""How an empty member finds the others: in DNS, or at a discovery service. Internal."""
