std = "lua54"
max_line_length = 120
self = false
ignore = { "581" } -- `not (x <= y)` is how one catches NaN
files["dsl/types"] = { unused_args = false, ignore = { "241" } } -- these files only describe
