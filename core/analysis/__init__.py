"""From stored per-pair results to the tables behind each figure. No torch, no Streamlit."""
