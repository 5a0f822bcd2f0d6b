"""Files of named arrays: NumPy, MATLAB and HDF5."""
