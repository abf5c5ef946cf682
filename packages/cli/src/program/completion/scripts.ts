/** Each script passes the line to `fabro __complete`, and falls back on file names. None evaluates a candidate. */
export const SCRIPTS = {
  bash: `_fabro() {
  local candidate
  COMPREPLY=()
  while IFS= read -r candidate; do COMPREPLY+=("$candidate"); done < <(
    command fabro __complete -- bash "\${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null
  )
}
complete -o default -F _fabro fabro`,
  zsh: `#compdef fabro
_fabro() {
  local -a candidates
  candidates=(\${(f)"$(command fabro __complete -- zsh "\${words[1,CURRENT-1]} $QIPREFIX$PREFIX" 2>/dev/null)"})
  _describe -V fabro candidates || _files
}
if [ "$funcstack[1]" = _fabro ]; then _fabro "$@"; else compdef _fabro fabro; fi`,
  fish: `function __fabro_complete
  set -l candidates (command fabro __complete -- fish (commandline -cp | string collect) 2>/dev/null)
  if set -q candidates[1]
    printf '%s\\n' $candidates
  else
    __fish_complete_path (commandline -ct)
  end
end
complete -c fabro -f -k -a '(__fabro_complete)'`,
};

export type Shell = keyof typeof SCRIPTS;
