package docs_test

import (
	"fmt"
	"go/scanner"
	"go/token"
	"regexp"
	"strings"
)

var packageClause = regexp.MustCompile(`(?m)^package \w+`)

// whole reports whether the block is a file, which gets no help from the prelude.
func (b block) whole() bool { return packageClause.MatchString(b.code) }

// source returns the block as a Go file whose positions are those of its page. Each of a
// fragment's statements opens a scope, so that two lines can show two ways to declare one name.
func (b block) source() string {
	if b.whole() {
		return b.at(0) + b.code
	}
	code := strings.ReplaceAll(b.code, "{ ... }", "{ panic(0) }")
	var imports, declarations, statements string
	line, scopes := 0, 0
	for _, item := range topLevel(code) {
		text := b.at(line) + item.text
		line += strings.Count(item.text, "\n")
		switch {
		case item.first == token.IMPORT:
			imports += text
		case item.first == token.FUNC, item.first == token.TYPE, scopes == 0 && (item.first == token.VAR || item.first == token.CONST):
			declarations += text
		default:
			statements, scopes = statements+"{"+text, scopes+1
		}
	}
	return "package prelude\n" + imports + declarations + "func _() error {" + statements + strings.Repeat("}", scopes) + "; panic(0) }\n"
}

// at returns the directive that puts what follows on one of the block's lines.
func (b block) at(line int) string { return fmt.Sprintf("\n//line %s:%d\n", b.path, b.line+line) }

// An item is one declaration or statement, in whole lines, with the comments above it.
type item struct {
	first token.Token
	text  string
}

func topLevel(code string) (items []item) {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", 1, len(code)), []byte(code), nil, 0) // The parser reports errors.
	start, depth, first := 0, 0, token.ILLEGAL
	for {
		pos, tok, literal := s.Scan()
		if first == token.ILLEGAL {
			first = tok
		}
		switch tok {
		case token.EOF:
			return append(items, item{first, code[start:]})
		case token.LPAREN, token.LBRACE, token.LBRACK:
			depth++
		case token.RPAREN, token.RBRACE, token.RBRACK:
			depth--
		case token.SEMICOLON:
			if depth == 0 && literal == "\n" {
				end := int(pos) + strings.IndexByte(code[pos-1:], '\n')
				items = append(items, item{first, code[start:end]})
				start, first = end, token.ILLEGAL
			}
		}
	}
}
