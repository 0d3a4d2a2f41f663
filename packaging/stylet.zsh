#compdef stylet
# Commands and options are read from --help, so they are those of the installed version.
local separator=${words[(i)--]}
local -a choices
if ((separator < CURRENT)); then
	shift $separator words
	((CURRENT -= separator))
	_normal
elif ((CURRENT == 2)); then
	choices=(${(f)"$($words[1] --help | sed -nE 's/^  ([a-z]+) +/\1:/p')"})
	_describe command choices
elif [[ $PREFIX == -* ]]; then
	choices=($($words[1] $words[2] --help 2>/dev/null | grep -E '^ +-' | sed -E 's/-\[no_\](\w+)/-\1 -no_\1/' |
		grep -oE -- ' --?[a-zA-Z][-a-z_]*'))
	compadd -a choices
elif [[ $words[CURRENT-1] == (-[px]|detach|nudge) ]]; then
	_pids
else
	_files
fi
