package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
	"time"
)

// The chart's layout, in pixels.
const (
	panelWidth, panelHeight = 360, 200
	panelLeft, panelGap     = 56, 32
	panelTop                = 104
)

// Colours are from Okabe and Ito's palette for colour-blind readers. The dashes
// tell apart the lines that lie on top of each other at zero.
var strokes = map[string]string{
	bareName:     `stroke="#666666" stroke-width="1.5"`,
	"go-openai":  `stroke="#cc79a7" stroke-width="2" stroke-dasharray="6 6"`,
	"openai-go":  `stroke="#d55e00" stroke-width="2.5" stroke-dasharray="2 5"`,
	failsafeName: `stroke="#e69f00" stroke-width="2"`,
	seawallName:  `stroke="#0072b2" stroke-width="3"`,
}

type canvas struct{ strings.Builder }

func (c *canvas) add(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

func (c *canvas) text(x, y float64, style, s string) {
	c.add(`<text x="%.1f" y="%.1f" %s>%s</text>`, x, y, style, html.EscapeString(s))
}

// chart draws goodput over time as SVG, with a panel for each avalanche.
func chart(tables []table) string {
	const title = "Goodput: provider capacity spent on answers that arrive in time"
	panels := slices.DeleteFunc(slices.Clone(tables), func(t table) bool { return t.chart == "" })
	width, height := panelLeft+2*(panelWidth+panelGap), panelTop+panelHeight+48
	var c canvas
	c.add(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="sans-serif" font-size="12" fill="#333333">`, width, height)
	c.add(`<title>%s</title><rect width="100%%" height="100%%" fill="#ffffff"/>`, title)
	c.text(panelLeft, 26, `font-size="15" font-weight="bold"`, title)
	for i, name := range panels[0].clients {
		x := float64(panelLeft + 120*i)
		c.add(`<path d="M%.0f 48h30" %s/>`, x, strokes[name])
		c.text(x+36, 52, "", name)
	}
	for i, t := range panels {
		c.add(`<g transform="translate(%d %d)">`, panelLeft+i*(panelWidth+panelGap), panelTop)
		c.panel(t, i == 0)
		c.add(`</g>`)
	}
	c.add(`</svg>`)
	return c.String()
}

func (c *canvas) panel(t table, labelled bool) {
	const centred = `text-anchor="middle"`
	x := func(at time.Duration) float64 { return panelWidth * float64(at) / float64(calmEnd) }
	y := func(share float64) float64 { return panelHeight * (1 - share/100) }
	c.text(0, -24, `font-weight="bold"`, t.chart)
	c.add(`<rect width="%.0f" height="%d" fill="#f2f2f2"/>`, x(surgeEnd), panelHeight)
	c.text(x(surgeEnd/2), -7, centred+` font-size="11"`, "5,000 at once, then 3 × capacity")
	c.text(x((surgeEnd+calmEnd)/2), -7, centred+` font-size="11"`, "0.5 × capacity")
	for share := 0.0; share <= 100; share += 25 {
		c.add(`<path d="M0 %.0fh%d" stroke="#dddddd"/>`, y(share), panelWidth)
		if labelled {
			c.text(-8, y(share)+4, `text-anchor="end"`, fmt.Sprintf("%.0f%%", share))
		}
	}
	for at := time.Duration(0); at <= calmEnd; at += 2 * time.Second {
		c.text(x(at), panelHeight+18, centred, fmt.Sprint(at.Seconds()))
	}
	c.text(panelWidth/2, panelHeight+36, centred, "seconds")
	for _, name := range t.clients {
		var points []string
		for i, share := range t.medians[name].goodput {
			points = append(points, fmt.Sprintf("%.1f,%.1f", x(time.Duration(i)*chartStep+chartStep/2), y(share)))
		}
		c.add(`<polyline points="%s" fill="none" stroke-linejoin="round" %s/>`, strings.Join(points, " "), strokes[name])
	}
}
