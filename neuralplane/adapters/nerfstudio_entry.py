"""What the entry point names. nerfstudio loads it for every method and catches no error, so it must raise none."""

try:
    from neuralplane.adapters.nerfstudio_method import specify_method

    METHOD = specify_method()
except Exception as error:  # nerfstudio prints an entry of the wrong type as a warning, and goes on without it
    cause = " ".join(str(error).split()).replace("[", "(").replace("]", ")")  # it reads brackets as styles
    METHOD = f"neuralplane, which needs nerfstudio 1.1.5 ({type(error).__name__}: {cause}),"
