#compdef stylet
# Commands, options and formats are read from the command's own messages, so they are those of the installed version.
local separator=${words[(i)--]}
local -a choices
if ((separator < CURRENT)); then
	shift $separator words
	((CURRENT -= separator))
	_normal
elif ((CURRENT == 2)) && [[ $PREFIX == -* ]]; then
	compadd -- --help --version
elif ((CURRENT == 2)); then
	choices=(${(f)"$($words[1] --help | sed -nE 's/^  ([a-z]+) +/\1:/p')"})
	_describe command choices
elif [[ $words[CURRENT-1] == --format ]] || compset -P --format=; then
	compadd -- $($words[1] $words[2] --format '' 2>&1 | sed -nE 's/, not .*|;.*//; s/,| or//g; s/.*must be //p')
elif [[ $words[CURRENT-1] == --engine ]]; then
	compadd patch cache
elif [[ $PREFIX == -* ]]; then
	choices=(--help $($words[1] $words[2] --help 2>/dev/null | grep -E '^ +-' | sed -E 's/-\[no_\](\w+)/-\1 -no_\1/' |
		grep -oE -- ' --?[a-zA-Z][-a-z_]*'))
	compadd -a choices
elif [[ $words[CURRENT-1] == service ]]; then
	compadd start spawn stop status
elif [[ $words[CURRENT-1] == (-[px]|detach|nudge) ]]; then
	_pids
else
	_files
fi
