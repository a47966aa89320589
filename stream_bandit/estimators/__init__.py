"""River adapters: the policies as estimators, and bandits in pipelines."""
