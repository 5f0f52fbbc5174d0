# Extra Lightning callbacks by name, each with a _target_.
{}
