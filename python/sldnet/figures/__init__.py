"""The paper's figures, from any dataset and model."""
