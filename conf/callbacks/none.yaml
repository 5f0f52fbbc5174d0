# No extra callbacks. Add Lightning callbacks by name, each with a _target_.
{}
