# Bash completion for pinpool(1). The commands and their options come from --help, so none can be left out.
# shellcheck shell=bash

_pinpool() {
    local program=$1 word=$2 previous=$3 command=${COMP_WORDS[1]} choices

    # Bash makes a word of the "=" in --mode=fast.
    if [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]}
    fi

    COMPREPLY=()
    if [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *' -- '* ]]; then
        return
    elif ((COMP_CWORD == 1)); then
        choices="--help --version $("$program" --help 2>/dev/null | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\).*/\1/p')"
    elif [[ $previous == -D || $previous == --dir ]]; then
        compopt +o default -o dirnames
        return
    elif [[ $previous == -c || $previous == --set ]]; then
        compopt +o default -o nospace
        choices='@SETTINGS@'
    elif [[ $command == stop && ($previous == -m || $previous == --mode) ]]; then
        choices='fast immediate'
    elif [[ $word == -* ]]; then
        choices=$("$program" "$command" --help 2>/dev/null | sed -n '/^Options:/,/^$/s/^.\{6\}\(--[a-z-]*\).*/\1/p')
    else
        return
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _pinpool pinpool
