package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// markdown prints a table for each run of scenarios with the same heading.
func markdown(tables []table) string {
	var b strings.Builder
	for len(tables) > 0 {
		n := 1
		for n < len(tables) && tables[n].heading == tables[0].heading {
			n++
		}
		writeTable(&b, tables[:n])
		tables = tables[n:]
	}
	return b.String()
}

func writeTable(b *strings.Builder, tables []table) {
	var clients []string
	targets := false
	for _, t := range tables {
		if len(t.clients) > len(clients) {
			clients = t.clients
		}
		targets = targets || slices.ContainsFunc(t.figures, func(f figure) bool { return f.target() != "" })
	}
	if len(clients) == 0 {
		return
	}
	row := func(cells []string, target string) {
		if targets {
			cells = append(cells, target)
		}
		fmt.Fprintf(b, "| %s |\n", strings.Join(cells, " | "))
	}
	fmt.Fprintf(b, "### %s\n\n", tables[0].heading)
	row(append([]string{"Scenario", "Figure"}, clients...), "Target")
	row(append([]string{"---", "---"}, slices.Repeat([]string{"--:"}, len(clients))...), "---")
	for _, t := range tables {
		title := t.title
		for n, f := range t.figures {
			cells, target := []string{title, f.name}, f.target()
			for _, name := range clients {
				cell := "–"
				if r, ok := t.medians[name]; ok && !math.IsNaN(r.values[n]) {
					cell = fmt.Sprintf(f.format, r.values[n])
				}
				cells = append(cells, cell)
			}
			if r, ok := t.medians[seawallName]; ok && !f.met(r.values[n]) {
				target += ", **missed**"
			}
			row(cells, target)
			title = ""
		}
	}
	b.WriteString("\n")
}

func (f figure) target() string {
	_, unit, _ := strings.Cut(strings.ReplaceAll(f.format, "%%", "%"), "f")
	switch {
	case f.min != 0 && f.max != 0:
		return fmt.Sprintf("%g to %g%s", f.min, f.max, unit)
	case f.min != 0:
		return fmt.Sprintf("≥ %g%s", f.min, unit)
	case f.max != 0:
		return fmt.Sprintf("≤ %g%s", f.max, unit)
	}
	return ""
}
