// Package glob matches the patterns of Argo CD's manifests. Tenants write them,
// so they are run as regular expressions, in linear time: glob libraries backtrack.
//
// A pattern has *, **, ?, [a-z], [!a-z] and {a,b}; a backslash takes the next character as it is.
package glob

import (
	"fmt"
	"regexp"
	"strings"
)

// MaxLength is the length in bytes of the longest pattern.
const MaxLength = 1024

// Matcher reports whether a whole text fits a pattern.
type Matcher func(text string) bool

// Name compiles a pattern in which * matches any text.
func Name(pattern string) (Matcher, error) { return compile(pattern, ".") }

// Path compiles a pattern in which * and ? stop at a slash, and ** does not. In a/**/b, it also matches no segment at all.
func Path(pattern string) (Matcher, error) { return compile(pattern, "[^/]") }

func compile(pattern, anyCharacter string) (Matcher, error) {
	if len(pattern) > MaxLength {
		return nil, fmt.Errorf("the pattern %.40q… is longer than the limit of %d bytes", pattern, MaxLength)
	}
	if pattern == "*" && anyCharacter == "." {
		return func(string) bool { return true }, nil
	}
	if !strings.ContainsAny(pattern, `*?[{\`) {
		return func(text string) bool { return text == pattern }, nil
	}
	expression, balanced := translate(pattern, anyCharacter)
	compiled, err := regexp.Compile(`(?s)^(?:` + expression + `)$`)
	if err != nil || !balanced {
		return nil, fmt.Errorf("%q is no valid pattern: check its brackets, braces and backslashes", pattern)
	}
	return compiled.MatchString, nil
}

func translate(pattern, anyCharacter string) (expression string, balanced bool) {
	var out strings.Builder
	braces := 0
	for i := 0; i < len(pattern); i++ {
		switch c, rest := pattern[i], pattern[i:]; {
		case strings.HasPrefix(rest, "**/") && anyCharacter != "." && (i == 0 || pattern[i-1] == '/'):
			out.WriteString("(?:.*/)?")
			i += 2
		case strings.HasPrefix(rest, "**"):
			out.WriteString(".*")
			i++
		case c == '*':
			out.WriteString(anyCharacter + "*")
		case c == '?':
			out.WriteString(anyCharacter)
		case c == '[':
			members, _, closed := strings.Cut(rest[1:], "]")
			if !closed || strings.TrimLeft(members, "!^") == "" {
				return "", false
			}
			out.WriteString(class(members))
			i += len(members) + 1
		case c == '{':
			out.WriteString("(?:")
			braces++
		case c == ',' && braces > 0:
			out.WriteString("|")
		case c == '}' && braces > 0:
			out.WriteString(")")
			braces--
		case c == '\\':
			if i++; i == len(pattern) {
				return "", false
			}
			fallthrough
		default:
			out.WriteString(regexp.QuoteMeta(pattern[i : i+1]))
		}
	}
	return out.String(), braces == 0
}

func class(members string) string {
	if members[0] == '!' || members[0] == '^' {
		return "[^" + regexp.QuoteMeta(members[1:]) + "]"
	}
	return "[" + regexp.QuoteMeta(members) + "]"
}
