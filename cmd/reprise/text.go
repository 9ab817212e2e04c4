package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// plain spells out, as Go would, whatever a terminal might act on: control characters,
// marks that turn the direction of text, and bytes that are not UTF-8.
func plain(text string) string {
	return escape(text, func(char string) string { return strings.Trim(strconv.QuoteToASCII(char), `"`) })
}

// plainJSON is plain for a line of JSON, whose meaning it keeps.
func plainJSON(line string) string {
	return escape(line, func(char string) (spelt string) {
		for _, unit := range utf16.Encode([]rune(char)) {
			spelt += fmt.Sprintf(`\u%04x`, unit)
		}
		return spelt
	})
}

func escape(text string, spell func(char string) string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if char := text[:size]; unicode.IsGraphic(r) && utf8.ValidString(char) {
			b.WriteString(char)
		} else {
			b.WriteString(spell(char))
		}
		text = text[size:]
	}
	return b.String()
}

var (
	loginInURL    = regexp.MustCompile(`://\S*@`)
	secretSetting = regexp.MustCompile(`(?i)(password|token)=[^&\s"]+`)
)

// withoutPasswords is for a URL that was given in the wrong place, and so is quoted back.
func withoutPasswords(text string) string {
	return secretSetting.ReplaceAllString(loginInURL.ReplaceAllString(text, "://***@"), "$1=***")
}

// brief cuts text to what fits in a table's last column.
func brief(text string) string {
	const most = 100
	if cut := fmt.Sprintf("%.*s", most, text); len(cut) < len(text) {
		return cut + "…"
	}
	return text
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format(time.RFC3339)
}
