package bundle

import (
	"crypto/md5"
	"fmt"
	"strings"
)

// maxNameLength is Helm's limit on a release's name.
const maxNameLength = 53

// Name makes a name for a bundle or release of any text, such as "shop/apps/web". It gives
// the names that Fleet gives, MD5 suffixes included, since dependsOn has them written out.
func Name(text string) string {
	plain := func(r rune) bool { return 'a' <= r && r <= 'z' || '0' <= r && r <= '9' }
	name := strings.ReplaceAll(text, "/", "-")
	if strings.ContainsFunc(name, func(r rune) bool { return !plain(r) && r != '-' }) {
		name = fmt.Sprintf("%s-%.8s", name, checksum(name))
	}
	name = strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !plain(r) }), "-")
	switch {
	case name == "":
		return checksum(text)[:24]
	case len(name) > maxNameLength:
		return fmt.Sprintf("%s-%.5s", strings.TrimSuffix(name[:maxNameLength-6], "-"), checksum(name))
	}
	return name
}

func checksum(text string) string { return fmt.Sprintf("%x", md5.Sum([]byte(text))) }
