// Has no code, the SONAME libcuda.so, and libcuda.so.1 as a dependency. Once heddle.activate() has
// loaded it, the loader answers a request for that name with it, and lookups reach the one driver.
