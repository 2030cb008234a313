//! Who may write to a file, by its owner and its access control list.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{GENERIC_ALL, GENERIC_WRITE, HANDLE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, GetSecurityInfo,
    SDDL_REVISION_1, SE_FILE_OBJECT,
};
use windows_sys::Win32::Security::{
    ACCESS_ALLOWED_ACE, ACL, DACL_SECURITY_INFORMATION, GetAce, GetTokenInformation,
    INHERIT_ONLY_ACE, OWNER_SECURITY_INFORMATION, PSID, SECURITY_ATTRIBUTES, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{
    CreateDirectoryW, DELETE, FILE_APPEND_DATA, FILE_DELETE_CHILD, FILE_WRITE_DATA, WRITE_DAC,
    WRITE_OWNER,
};
use windows_sys::Win32::System::SystemServices::{ACCESS_ALLOWED_ACE_TYPE, ACCESS_DENIED_ACE_TYPE};

use super::{checked, wide};

/// The system and the administrators, who can change any file anyway, and the file's own owner.
const PRIVILEGED: [&str; 3] = ["S-1-5-18", "S-1-5-32-544", "S-1-3-4"];
/// The rights to change a file, or what a folder holds, or to get such a right.
const WRITING: u32 = FILE_WRITE_DATA
    | FILE_APPEND_DATA
    | FILE_DELETE_CHILD
    | DELETE
    | WRITE_DAC
    | WRITE_OWNER
    | GENERIC_WRITE
    | GENERIC_ALL;
/// The value of `GetCurrentProcessToken`, which no library exports.
const PROCESS_TOKEN: HANDLE = -4_isize as HANDLE;

/// Memory that Windows has allocated for a result.
struct Local(*mut c_void);

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: the pointer is null or such a result.
        unsafe { LocalFree(self.0) };
    }
}

/// # Safety
///
/// `account` must point to a SID.
unsafe fn name_of(account: PSID) -> io::Result<String> {
    let mut text = Local(null_mut());
    // SAFETY: the caller promises this, and the result ends with a zero.
    unsafe {
        checked(ConvertSidToStringSidW(account, (&raw mut text.0).cast()))?;
        let units = (0..).map(|at| *text.0.cast::<u16>().add(at)).take_while(|unit| *unit != 0);
        Ok(String::from_utf16_lossy(&units.collect::<Vec<_>>()))
    }
}

/// The account whose rights this process has.
fn user() -> io::Result<String> {
    // A SID has at most 68 bytes.
    let (mut buffer, mut len) = ([0_u64; 16], 0);
    let (room, start) = (size_of_val(&buffer) as u32, buffer.as_mut_ptr());
    // SAFETY: the buffer is aligned and has this size. The call leaves a `TOKEN_USER` in it.
    unsafe {
        checked(GetTokenInformation(PROCESS_TOKEN, TokenUser, start.cast(), room, &raw mut len))?;
        name_of((*start.cast::<TOKEN_USER>()).User.Sid)
    }
}

/// Whether this user owns the file, and no other ordinary user may write to it.
pub fn is_private(file: &File) -> bool {
    let is_trusted = |name: &String, user: &String| name == user || PRIVILEGED.contains(&&**name);
    let both = writers(file).zip(user().ok());
    both.is_some_and(|(writers, user)| writers.iter().all(|name| is_trusted(name, &user)))
}

/// Whether no ordinary user may write to the file, but this one and those who may to `model`.
pub fn is_as_protected_as(file: &File, model: &Path) -> bool {
    let (Ok(model), Ok(user)) = (File::open(model), user()) else { return false };
    let Some(mut allowed) = writers(&model) else { return true };
    allowed.extend(PRIVILEGED.iter().map(|name| (*name).into()).chain([user]));
    writers(file).is_some_and(|writers| writers.iter().all(|name| allowed.contains(name)))
}

/// The owner and all accounts that may write, unless that is everyone or can't be told.
fn writers(file: &File) -> Option<Vec<String>> {
    let (mut owner, mut list, mut whole) = (null_mut(), null_mut::<ACL>(), Local(null_mut()));
    // SAFETY: the handle is open. `owner`, `list` and its entries point into `whole`, and every
    // kind of entry starts with a header and a mask.
    unsafe {
        let status = GetSecurityInfo(
            file.as_raw_handle(),
            SE_FILE_OBJECT,
            OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
            &raw mut owner,
            null_mut(),
            &raw mut list,
            null_mut(),
            &raw mut whole.0,
        );
        if status != 0 || owner.is_null() || list.is_null() {
            return None;
        }
        let mut names = vec![name_of(owner).ok()?];
        for index in 0..(*list).AceCount {
            let mut entry = null_mut::<ACCESS_ALLOWED_ACE>();
            checked(GetAce(list, index.into(), (&raw mut entry).cast())).ok()?;
            let ACCESS_ALLOWED_ACE { Header: header, Mask: rights, .. } = *entry;
            match u32::from(header.AceType) {
                _ if rights & WRITING == 0
                    || u32::from(header.AceFlags) & INHERIT_ONLY_ACE != 0 => {}
                ACCESS_DENIED_ACE_TYPE => {}
                ACCESS_ALLOWED_ACE_TYPE => {
                    names.push(name_of((&raw mut (*entry).SidStart).cast()).ok()?);
                }
                _ => return None,
            }
        }
        Some(names)
    }
}

/// Creates a folder and its missing parents. The folder and what goes into it are this user's alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    // It inherits nothing, and passes full access for this user and the system on to its files.
    let rules = wide(format!("D:P(A;OICI;FA;;;{})(A;OICI;FA;;;SY)", user()?).as_ref());
    let mut descriptor = Local(null_mut());
    // SAFETY: both texts end with a zero, and the descriptor lives until the folder is made.
    let created = unsafe {
        checked(ConvertStringSecurityDescriptorToSecurityDescriptorW(
            rules.as_ptr(),
            SDDL_REVISION_1,
            &raw mut descriptor.0,
            null_mut(),
        ))?;
        let attributes = SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: descriptor.0,
            bInheritHandle: 0,
        };
        checked(CreateDirectoryW(wide(path).as_ptr(), &raw const attributes))
    };
    created.or_else(|error| if path.is_dir() { Ok(()) } else { Err(error) })
}
