// Package agent tests `tender agent` with Debian's containerd, runc and QEMU, which the tests start in scratch folders.
package agent
