package qemu

import (
	"errors"
	"fmt"
	"os"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/fat12"
)

const (
	// seedLabel is how cloud-init recognises a NoCloud disk.
	seedLabel = "CIDATA"
	seedBytes = 2 * MaxUserData
)

// writeSeed writes a NoCloud disk with the user data as it is.
func writeSeed(path string, request Request) (err error) {
	disk, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, disk.Close()) }()
	if err := disk.Truncate(seedBytes); err != nil {
		return err
	}
	volume, err := fat12.Create(file.New(disk, false), seedBytes, 0, 0, seedLabel, false)
	if err != nil {
		return err
	}
	for name, content := range map[string][]byte{
		"meta-data": fmt.Appendf(nil, "instance-id: %s\nlocal-hostname: vm-%.8[1]s\n", request.ID),
		"user-data": request.UserData,
	} {
		entry, err := volume.OpenFile("/"+name, os.O_RDWR|os.O_CREATE)
		if err != nil {
			return err
		}
		if len(content) > 0 {
			_, err = entry.Write(content)
		}
		if err := errors.Join(err, entry.Close()); err != nil {
			return err
		}
	}
	return nil
}
