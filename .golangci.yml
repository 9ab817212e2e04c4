version: "2"

run:
  tests: true
  build-tags: [soak]
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    forbidigo:
      forbid:
        # modernize turns interface{} into any, so this covers both spellings.
        - pattern: ^any$
          msg: use a concrete type or a type parameter
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # As the constraint of a type parameter, any is fine.
      - linters: [forbidigo]
        source: '\w\[(\w+( [^,]+)?, )*\w+ any[,\]]'

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/reprisebus/reprise]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
