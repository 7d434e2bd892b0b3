# The course for conda users and Binder. Binder needs the exact Python version.
name: gradient-descent-course
channels:
  - conda-forge
dependencies:
  - python=3.13
  - pytorch-cpu>=2.14.1
  - pip
  - pip:
      - -e .  # the other dependencies, at the versions in pyproject.toml
