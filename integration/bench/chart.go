package main

import (
	"bytes"
	"fmt"
	"html"
	"slices"
)

// The chart's measures, in pixels.
const (
	chartWidth = 760
	barsLeft   = 90
	barsWidth  = 560
	barHeight  = 15
	rowGap     = 30
)

var barColours = map[role]string{subject: "#0b6bcb", peer: "#d9822b", bare: "#9aa5b1"}

// chart draws the rows that have a peer, each to the scale of its own fastest contender.
func chart(rows []*rowResult) []byte {
	var body bytes.Buffer
	y := 10
	for _, row := range rows {
		if row.leader(subject) == nil || row.leader(peer) == nil {
			continue
		}
		shown := slices.DeleteFunc([]*standing{row.leader(subject), row.leader(peer), row.leader(bare)}, func(s *standing) bool { return s == nil })
		longest := 0.0
		for _, s := range shown {
			longest = max(longest, s.Result.Max)
		}
		y += rowGap
		fmt.Fprintf(&body, `<text x="10" y="%d" font-weight="bold">%s</text>`+"\n", y-5, html.EscapeString(row.transport()+": "+row.Title))
		for _, s := range shown {
			x := func(value float64) float64 { return barsLeft + barsWidth*value/longest }
			fmt.Fprintf(&body, `<text x="10" y="%d">%s</text><rect x="%d" y="%d" width="%.0f" height="%d" fill="%s"/>`,
				y+11, s.Name, barsLeft, y, x(s.Result.Median)-barsLeft, barHeight-2, barColours[s.Role])
			fmt.Fprintf(&body, `<path d="M%.0f %dH%.0f" stroke="#222"/><text x="%.0f" y="%d">%s</text>`+"\n",
				x(s.Result.Min), y+6, x(s.Result.Max), x(s.Result.Max)+6, y+11, rounded(s.Result.Median))
			y += barHeight
		}
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="10" y="16">Messages a second: the median, and a line from the slowest round to the fastest. Each row has its own scale.</text>
%s</svg>
`, chartWidth, y+10, &body)
}
