from labapp_recon.threads import budgeted

# As the window and a script's first job load it, so that OpenMP waits as it does for users.
with budgeted():
    import torch  # noqa: F401
